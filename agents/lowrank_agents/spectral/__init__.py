"""The paper's estimators, the truncated SVD and the measures of error."""
