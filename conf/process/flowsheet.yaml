# See docs/flowsheets.md. process=P03 or process=FILE.yaml picks one flowsheet.
name: flowsheet
family: flowsheet
flowsheets: [P01, P02, P03, P04, P05, P06, P07, P08, P09, P10]  # built-in names, R01 too, or your own .yaml files
