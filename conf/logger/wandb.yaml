name: wandb
project: faultsmith
entity: null
group: null  # by default the name of the sweep or study
mode: auto  # online where you are logged in and nothing in the training is your own; or online, or offline
timeout: 20  # s to wait for the server
