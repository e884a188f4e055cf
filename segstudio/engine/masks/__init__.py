"""Operations on run-length masks and boxes."""
