//! `ompkit judge`.
