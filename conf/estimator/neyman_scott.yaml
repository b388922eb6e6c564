name: neyman_scott
