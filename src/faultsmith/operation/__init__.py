"""How a plant is operated and disturbed, learned from its healthy record, and new records with faults."""
