"""The Mandelbrot study of Wang, Nurmi and Ahonen (2016), repeated with Outboard."""
