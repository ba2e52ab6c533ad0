"""A Flower app that exchanges model files between like machines. See docs/flower.md."""
