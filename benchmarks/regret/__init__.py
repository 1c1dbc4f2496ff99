"""How far `auto` is from the best fixed partition that hindsight can find."""
