# Syngas. The feed is compressed in stages, and part of it is the fuel.
drop: 0.01

units:
  CH4: {type: feed, composition: {CH4: 1}, flow: [500, 4000], P: 1.1}
  WATER: {type: feed, composition: {H2O: 1}, ratio: [1.5, 2.4], per: CH4}
  AIR: {type: feed, composition: {O2: 0.21, N2: 0.79}, ratio: [4.5, 5.3], per: CH4}
  C1: {type: compressor, P: [2, 3]}
  C2: {type: compressor, P: 1.3}
  C3: {type: compressor, P: [6, 9]}
  C4: {type: compressor, P: [12, 35], efficiency: [0.7, 0.85]}
  P1: {type: pump, P: C4.P}
  SP1: {type: splitter, to_MIX1: [0.4, 0.46]}
  MIX1: {type: mixer}
  MIX2: {type: mixer}
  COOL1: {type: cooler, T: [303, 323]}
  COOL2: {type: cooler, T: [303, 323]}
  COOL4: {type: cooler, T: [500, 540]}
  SMR: {type: reformer, T: [1075, 1200], approach: [0, 15]}
  LTS: {type: shift, T: [485, 520]}
  BURN: {type: burner, heats: SMR}
  HX1: {type: exchanger, cold_T: [400, 440]}
  HX2: {type: exchanger, cold_T: [560, 650]}
  HX4: {type: exchanger, approach: [200, 320]}
  PROD: {type: outlet}
  LIQ: {type: outlet}
  FLUE: {type: outlet}

streams:
  - CH4 > C1 > SP1 > COOL1 > C3 > COOL2 > C4 > MIX2 > HX4.cold > SMR > HX4.hot > COOL4 > LTS > PROD
  - WATER > P1 > HX1.cold > HX2.cold > MIX2
  - LTS.liquid > LIQ
  - SP1 > MIX1 > BURN > HX2.hot > HX1.hot > FLUE
  - AIR > C2 > MIX1
