//! Keeps table scans out of the everyday statements.
