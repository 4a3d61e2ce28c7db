# Hydrogen, separated hot. The wet tail gas is burnt with fuel.
drop: 0.01

units:
  CH4: {type: feed, composition: {CH4: 1}, flow: [500, 4000], P: 5}
  WATER: {type: feed, composition: {H2O: 1}, ratio: [2.5, 4], per: CH4}
  FUEL: {type: feed, composition: {CH4: 1}, ratio: [0.35, 0.45], per: CH4}
  AIR: {type: feed, composition: {O2: 0.21, N2: 0.79}, ratio: [9.3, 10.2], per: CH4}
  C1: {type: compressor, P: [10, 35], efficiency: [0.7, 0.85]}
  C2: {type: compressor, P: 1.3}
  C3: {type: compressor, P: 1.3}
  P1: {type: pump, P: C1.P}
  MIX1: {type: mixer}
  MIX2: {type: mixer}
  SMR: {type: reformer, T: [1085, 1175], approach: [0, 15]}
  WGS: {type: shift}
  BURN: {type: burner, heats: SMR}
  PSA: {type: separator, H2: [0.78, 0.88], others: [0.0001, 0.002], tail_P: 1.3}
  HX1: {type: exchanger, cold_T: [775, 900]}
  HX2: {type: exchanger, hot_T: [520, 580]}
  HX3: {type: exchanger, cold_T: [700, 740]}
  HX4: {type: exchanger, cold_T: [560, 620]}
  HX5: {type: exchanger, hot_T: [540, 580]}
  HX6: {type: exchanger, cold_T: [500, 600]}
  PROD: {type: outlet}
  FLUE: {type: outlet}

streams:
  - CH4 > C1 > MIX1 > HX1.cold > SMR > HX1.hot > HX2.hot > WGS > HX3.cold > PSA > HX5.hot > PROD
  - WATER > P1 > HX2.cold > HX5.cold > HX4.cold > MIX1
  - PSA.tail > MIX2 > BURN > HX4.hot > HX3.hot > HX6.hot > FLUE
  - AIR > C2 > HX6.cold > MIX2
  - FUEL > C3 > MIX2
