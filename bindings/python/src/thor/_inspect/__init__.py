"""Seeing what Thor did: pictures of plans, profiles, and the causes of retracing. `import thor` loads none of it."""
