//! Sizes and times as Slurm prints them.

use crate::model::{Bytes, Seconds};

/// A number with an optional unit, K to P. Without one it counts in `bare`.
pub fn size(text: &str, bare: Bytes) -> Option<Bytes> {
    size_or_marker(text, bare)?
}

/// The inner `None` is a size so large that it is one of Slurm's markers for "none".
#[allow(clippy::option_option)]
pub fn size_or_marker(text: &str, bare: Bytes) -> Option<Option<Bytes>> {
    let last = text.as_bytes().last()?.to_ascii_uppercase();
    let unit = b"KMGTPE".iter().position(|&unit| unit == last);
    let (number, unit) =
        unit.map_or((text, bare), |power| (text[..text.len() - 1].trim_end(), Bytes(1024 << (10 * power))));
    Some(Some(unit * decimal(number)?).filter(|&size| size < Bytes(1 << 58)))
}

/// Reads `M`, `M:S`, `H:M:S`, `D-H`, `D-H:M` or `D-H:M:S`, and rounds up to minutes, as `--time` does.
pub fn time_limit(text: &str) -> Option<Seconds> {
    let padding = match (text.contains('-'), text.matches(':').count()) {
        (true, 0) => ":0:0",
        (true, 1) | (false, 0) => ":0",
        _ => "",
    };
    Some(duration(&format!("{text}{padding}"))?.round_up_to(Seconds(60.0)))
}

/// `[D-][HH:]MM:SS[.mmm]`.
pub fn duration(text: &str) -> Option<Seconds> {
    // Nearly all are in this form.
    if let &[h1, h2, b':', m1, m2, b':', s1, s2] = text.as_bytes() {
        let digits = [h1, h2, m1, m2, s1, s2].map(|digit| u32::from(digit.wrapping_sub(b'0')));
        if digits.iter().all(|&digit| digit < 10) {
            return Some(Seconds(
                digits.chunks(2).fold(0, |sum, pair| sum * 60 + pair[0] * 10 + pair[1]).into(),
            ));
        }
    }
    // On text this short a list of characters is searched faster than one character is.
    let (days, clock) = text.split_once(['-']).map_or((None, text), |(days, clock)| (Some(days), clock));
    let mut seconds = 0.0;
    let mut parts = 0;
    for part in clock.split([':']) {
        seconds = seconds * 60.0 + decimal(part)?;
        parts += 1;
    }
    match (days, parts) {
        (None, 2 | 3) => Some(Seconds(seconds)),
        (Some(days), 3) => Some(Seconds(decimal(days)? * 86_400.0 + seconds)),
        _ => None,
    }
}

pub fn decimal(text: &str) -> Option<f64> {
    if let (Ok(whole), false) = (text.parse::<u32>(), text.starts_with('+')) {
        return Some(whole.into());
    }
    text.bytes()
        .all(|byte| byte.is_ascii_digit() || byte == b'.')
        .then(|| text.parse().ok())
        .flatten()
        .filter(|&number| number < 1e30)
}

/// Returns the indices that a value of `--array` names, as in `0-9:3,20%2`.
pub fn array_indices(array: &str) -> impl Iterator<Item = u32> {
    let indices = |range: &str| {
        let (range, step) = range.split_once(':').unwrap_or((range, "1"));
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        Some((first.parse::<u32>().ok()?..=last.parse().ok()?).step_by(step.parse::<usize>().ok()?.max(1)))
    };
    array.split('%').next().unwrap_or_default().split(',').filter_map(indices).flatten()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_sizes_and_refuses_markers() {
        assert_eq!(size("1.50G", Bytes(1)), Some(Bytes::mib(1536)));
        assert_eq!(size("500", Bytes::mib(1)), Some(Bytes::mib(500)));
        assert_eq!(
            ["", "G", "-1", "nan", "18446744073709551614"].map(|text| size(text, Bytes(1))),
            [None; 5]
        );
    }

    #[test]
    fn reads_every_form_of_duration() {
        let read = ["01:02.500", "01:02:03", "2-00:00:01", "UNLIMITED", "5"]
            .map(|text| duration(text).map(|time| time.0));
        assert_eq!(read, [Some(62.5), Some(3723.0), Some(172_801.0), None, None]);
    }
}
