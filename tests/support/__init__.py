"""What the tests share: cases, slow references and generators of problems."""
