//! The roster: which agents there are and how each is started.
