# The LSTM baseline. The same settings as the GRU's did best on simulated runs.
defaults: [absorber_gru, _self_]

name: absorber_lstm
cell: lstm
