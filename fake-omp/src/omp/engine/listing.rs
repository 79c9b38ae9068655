//! How omp orders files, and words their sizes and ages.

use std::cmp::Reverse;
use std::fs::Metadata;

/// JavaScript's `localeCompare`: punctuation comes first, and case counts last.
pub(super) fn collation_key(name: &str) -> (Vec<(usize, char)>, Reverse<String>) {
    let rank = |c: char| {
        (
            " _-,;:!?.'\"()[]{}@*/\\&#%`^+<=>|~$"
                .find(c)
                .unwrap_or(usize::MAX),
            c,
        )
    };
    (
        name.to_lowercase().chars().map(rank).collect(),
        Reverse(name.into()),
    )
}

pub(super) fn size(bytes: u64) -> String {
    if bytes < 1024 {
        return format!("{bytes}B");
    }
    let power = (bytes.ilog2() / 10).min(3);
    let tenths = (bytes as f64 * 10.0 / f64::from(1 << (10 * power))).round();
    let unit = ["B", "KB", "MB", "GB"][power as usize];
    format!("{:.1}{unit}", tenths / 10.0)
}

/// None for a file that is less than a second old.
pub(super) fn age(meta: &Metadata) -> Option<String> {
    let seconds = meta.modified().ok()?.elapsed().ok()?.as_secs();
    let units = [
        (30 * 86400, "mo"),
        (7 * 86400, "w"),
        (86400, "d"),
        (3600, "h"),
        (60, "m"),
    ];
    match units.into_iter().find(|(length, _)| seconds >= *length) {
        Some((length, name)) => Some(format!("{}{name} ago", seconds / length)),
        None => (seconds > 0).then(|| "just now".into()),
    }
}
