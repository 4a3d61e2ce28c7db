# Hydrogen. The flue gas raises the steam, and the syngas heats the feed.
drop: 0.01

units:
  CH4: {type: feed, composition: {CH4: 1}, flow: [500, 4000], P: 5}
  WATER: {type: feed, composition: {H2O: 1}, ratio: [2.5, 4.5], per: CH4}
  FUEL: {type: feed, composition: {CH4: 1}, ratio: [0.55, 0.75], per: CH4}
  AIR: {type: feed, composition: {O2: 0.21, N2: 0.79}, ratio: [10, 12.4], per: FUEL}
  C1: {type: compressor, P: [10, 35], efficiency: [0.7, 0.85]}
  C2: {type: compressor, P: 1.3}
  C3: {type: compressor, P: 1.3}
  P1: {type: pump, P: C1.P}
  MIX1: {type: mixer}
  MIX2: {type: mixer}
  SMR: {type: reformer, T: [1075, 1200], approach: [0, 15]}
  HTS: {type: shift}
  BURN: {type: burner, heats: SMR}
  HEAT1: {type: heater, T: [400, 440]}
  COOL1: {type: cooler, T: [303, 323]}
  F1: {type: flash}
  PSA: {type: separator, H2: [0.8, 0.92], others: [0.0001, 0.002], tail_P: 1.3}
  HX1: {type: exchanger, cold_T: [525, 560]}
  HX2: {type: exchanger, hot_T: [650, 720]}
  PROD: {type: outlet}
  TAIL: {type: outlet}
  COND: {type: outlet}
  FLUE: {type: outlet}

streams:
  - CH4 > C1 > MIX1 > HX2.cold > SMR > HX2.hot > HTS > COOL1 > F1 > PSA > PROD
  - WATER > P1 > HEAT1 > HX1.cold > MIX1
  - PSA.tail > TAIL
  - F1.liquid > COND
  - FUEL > C2 > MIX2 > BURN > HX1.hot > FLUE
  - AIR > C3 > MIX2
