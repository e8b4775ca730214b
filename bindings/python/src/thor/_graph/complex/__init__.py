"""Operations on complex nodes, as formulas on their real and imaginary parts."""
