# Syngas, with a pre-reformer, two shifts and steam turbines.
drop: 0.01

units:
  CH4: {type: feed, composition: {CH4: 1}, flow: [500, 4000], P: 5}
  WATER: {type: feed, composition: {H2O: 1}, ratio: [6.5, 8], per: CH4}
  FUEL: {type: feed, composition: {CH4: 1}, ratio: [0.55, 0.75], per: CH4}
  AIR: {type: feed, composition: {O2: 0.21, N2: 0.79}, ratio: [10, 12.4], per: FUEL}
  C1: {type: compressor, P: [10, 35], efficiency: [0.7, 0.85]}
  C2: {type: compressor, P: 1.3}
  C3: {type: compressor, P: 1.3}
  P1: {type: pump, P: [70, 100]}
  P2: {type: pump, P: C1.P}
  P3: {type: pump, P: [2.5, 4]}
  T1: {type: turbine, P: C1.P, efficiency: [0.7, 0.85]}
  T2: {type: turbine, P: P3.P}
  T3: {type: turbine, P: 1.1}
  SP1: {type: splitter, to_P1: [0.35, 0.4], to_P3: [0.18, 0.22]}
  SP2: {type: splitter, to_HX3_cold: [0.6, 0.7]}
  SP3: {type: splitter, to_MIX1: [0.5, 0.7]}
  MIX1: {type: mixer}
  MIX2: {type: mixer}
  MIX3: {type: mixer}
  PRE: {type: reformer, T: [870, 930]}
  SMR: {type: reformer, T: [1075, 1200], approach: [0, 15]}
  HTS: {type: shift}
  LTS: {type: shift}
  BURN: {type: burner, heats: SMR}
  HX1: {type: exchanger, cold_T: [940, 1000]}
  HX2: {type: exchanger, cold_T: [720, 780]}
  HX3: {type: exchanger, hot_T: [585, 675]}
  HX4: {type: exchanger, hot_T: [475, 515]}
  HX5: {type: exchanger, hot_T: [420, 450]}
  PROD: {type: outlet}
  FLUE: {type: outlet}
  STEAM: {type: outlet}

streams:
  - CH4 > C1 > MIX1 > PRE > HX1.cold > SMR > HX1.hot > HX3.hot > HTS > HX4.hot > LTS > HX5.hot > PROD
  - WATER > SP1 > P1 > HX2.cold > T1 > MIX2 > SP3 > MIX1
  - SP1 > P2 > SP2 > HX3.cold > MIX2
  - SP2 > HX4.cold > MIX2
  - SP1 > P3 > HX5.cold > MIX3 > T3 > STEAM
  - SP3 > T2 > MIX3
  - FUEL > C2 > BURN > HX2.hot > FLUE
  - AIR > C3 > BURN
