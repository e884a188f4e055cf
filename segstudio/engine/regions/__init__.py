"""Operations on label images: connected components, run lengths and contingency tables."""
