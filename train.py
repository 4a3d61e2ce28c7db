from faultsmith.cli import main

main("train")
