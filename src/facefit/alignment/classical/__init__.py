"""The 2D families: ASM, AAM, CLM and regression trees."""
