# The LSTM baseline. The report's settings were not logged, so it has the GRU's.
defaults: [absorber_gru, _self_]

name: absorber_lstm
cell: lstm
