# The ModVA mixing plant (Ramonat and others). See docs/monitoring.md.
dt: 1.6
time_unit: s
states:
  Tank_B201_Volume: &tank {unit: mL, range: [0, 2100], limits: [0, 3500], saturates: true}
  Tank_B202_Volume: *tank
  Tank_B203_Volume: *tank
  Tank_B204_Volume: {unit: mL, range: [0, 6300], limits: [-300, 9000], saturates: true}  # its gauge reads below 0 when it is empty
  Flow_after_Pump_P201: &flow {unit: L/min, range: [0, 5], limits: [-1, 10]}
  Flow_after_Pump_P202: *flow
inputs:
  Valve_V201_opening: &switch {range: [0, 1], levels: [0, 1]}
  Valve_V202_opening: *switch
  Valve_V203_opening: *switch
  Valve_V204_opening: *switch
  Valve_V205_opening: *switch
  Valve_V206_opening: *switch
  Pump_P201_active: *switch
  Pump_P202_active: *switch
constants: {flow_1: 4.7, flow_2: 4.2, head_1: 1.0e-4, head_2: 5.0e-5, lag: 1.0, meter_1: 1.0, meter_2: 1.0, tight: 1.0, clear: 1.0}
uncertain: {flow_1: 0.1, flow_2: 0.1, head_1: 0.5, head_2: 0.5, lag: 0.5, meter_1: 0.05, meter_2: 0.05}
faults:
  leak: {constant: tight, kind: loss, size: [0.05, 0.5]}  # after the first pump's flow meter
  clog: {constant: clear, kind: loss, size: [0.15, 0.6]}
