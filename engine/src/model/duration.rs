//! Durations for people.

/// A duration in its two largest units, as kubectl shows an age.
pub fn format_duration(seconds: f64) -> String {
    let whole = seconds.max(0.0) as u64;
    let (large, small) = match whole {
        0..60 => return format!("{}s", (seconds.max(0.0) * 10.0).round() / 10.0),
        60..3600 => ((whole / 60, 'm'), (whole % 60, 's')),
        3600..86_400 => ((whole / 3600, 'h'), (whole % 3600 / 60, 'm')),
        _ => ((whole / 86_400, 'd'), (whole % 86_400 / 3600, 'h')),
    };
    [large, small].iter().filter(|(n, _)| *n > 0).map(|(n, unit)| format!("{n}{unit}")).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_duration_has_at_most_two_units() {
        let texts = [0.0, 1.25, 60.0, 3599.0, 3660.0, 90_000.0].map(format_duration);
        assert_eq!(texts, ["0s", "1.3s", "1m", "59m59s", "1h1m", "1d1h"]);
    }
}
