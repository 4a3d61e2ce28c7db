# A packed column in which NaOH absorbs CO2. See docs/absorber.md.
name: absorber
family: absorber
times: [4, 8, 12, 16]  # min after the step at which the outlets are sampled

constants:
  height: 0.425  # m
  section: 0.002027  # m2
  gas_flow: 2.2  # L/min of air and CO2 together
  liquid_flow: 0.7  # L/min
  P: 101325.0  # Pa
  C: 5.55e+4  # mol/m3 of liquid
  m: 1633.91  # CO2 in the gas over CO2 in the liquid, at equilibrium
  b: 2  # mol of NaOH for each of CO2
  D_CO2: 1.7998e-9  # m2/s
  D_NaOH: 2.13e-9
  kg: 3.2574e-5  # mol/(m3 s Pa); discovery starts from these two
  kl: 0.03175  # 1/s
uncertain: {kg: 1.0, kl: 1.0}  # prior sd of their logarithms

# The built-in runs. Models never see these values.
synthetic:
  constants:
    kg: 3.0e-5
    kl: 0.055
    stock: 0.25  # mol/L of NaOH
    tau_in: 0.5  # min
    tau_out: 1.0
  stock_flow: [0.0, 0.2]  # L/min
  CO2_flow: [0.1, 0.3]
  NaOH_noise: 2.5e-5  # sd, as a mole ratio
  CO2_noise: 0.12  # sd, as a share of the reading
