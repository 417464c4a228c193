//! The model test and the property tests.
