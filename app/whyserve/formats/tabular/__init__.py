"""What scikit-learn, XGBoost and LightGBM share: any of them can end a Pipeline."""
