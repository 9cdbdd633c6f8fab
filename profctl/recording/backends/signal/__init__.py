"""Records a Firefox by sending it signals."""
