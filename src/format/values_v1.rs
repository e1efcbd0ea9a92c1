//! The frozen forms of units, ids and series, and of a figure that may be unknown.

use base64::Engine as _;
use base64::engine::general_purpose::STANDARD_NO_PAD as BASE64;
use serde::{Deserialize, Serialize};

use super::frozen::{Frozen, Lenient, frozen_struct};
use crate::model::{Bytes, JobId, Measured, Reason, Seconds, Series, StepId, UnixTime};

/// A series has at most 128 steps. This leaves later releases room, and bounds the work for a damaged one.
const MAX_SERIES_CHARACTERS: usize = 1024;

/// Times are kept to the millisecond.
fn thousandths(seconds: f64) -> f64 {
    let rounded = (seconds * 1000.0).round() / 1000.0;
    // JSON has no infinity, which the largest numbers would round to.
    if rounded.is_finite() { rounded } else { seconds }
}

impl Frozen for Seconds {
    type Form = f64;

    fn freeze(&self) -> f64 {
        thousandths(self.0)
    }

    fn thaw(form: f64) -> Option<Self> {
        Some(Self(form))
    }
}

impl Frozen for UnixTime {
    type Form = f64;

    fn freeze(&self) -> f64 {
        thousandths(self.0)
    }

    fn thaw(form: f64) -> Option<Self> {
        Some(Self(form))
    }
}

impl Frozen for Bytes {
    type Form = u64;

    fn freeze(&self) -> u64 {
        self.0
    }

    fn thaw(form: u64) -> Option<Self> {
        Some(Self(form))
    }
}

impl Frozen for StepId {
    type Form = u32;

    fn freeze(&self) -> u32 {
        self.0
    }

    fn thaw(form: u32) -> Option<Self> {
        Some(Self(form))
    }
}

frozen_struct!(JobIdForm for JobId {
    "raw" raw: u32,
    "array" array: Option<(u32, u32)>,
    "het" het: Option<(u32, u32)>,
});

/// It has one of the two keys.
#[derive(Serialize, Deserialize)]
#[serde(bound(deserialize = "F: serde::de::DeserializeOwned"))]
pub struct MeasuredForm<F> {
    #[serde(default, skip_serializing_if = "Lenient::is_absent")]
    value: Lenient<F>,
    #[serde(default, skip_serializing_if = "Lenient::is_absent")]
    missing: Lenient<String>,
}

impl<T: Frozen> Frozen for Measured<T> {
    type Form = MeasuredForm<T::Form>;

    fn freeze(&self) -> Self::Form {
        MeasuredForm {
            value: Lenient(self.value().map(T::freeze)),
            missing: Lenient(self.reason().map(Reason::freeze)),
        }
    }

    fn thaw(form: Self::Form) -> Option<Self> {
        Some(Self::from_option(form.value.thaw(), form.missing.thaw().unwrap_or(Reason::Unreadable)))
    }

    fn unknown() -> Option<Self> {
        Some(Self::Missing(Reason::Unreadable))
    }
}

#[derive(Serialize, Deserialize)]
pub struct SeriesForm {
    /// The length of a step, in seconds.
    step: f64,
    top: f32,
    /// A byte for each step, in base64 without padding. 0 to 250 is a share of `top`, and 255 is not measured.
    levels: String,
}

impl Frozen for Series {
    type Form = SeriesForm;

    fn freeze(&self) -> SeriesForm {
        SeriesForm { step: self.step.freeze(), top: self.top, levels: BASE64.encode(&self.levels) }
    }

    fn thaw(form: SeriesForm) -> Option<Self> {
        if form.levels.len() > MAX_SERIES_CHARACTERS {
            return None;
        }
        Some(Self { step: Seconds(form.step), top: form.top, levels: BASE64.decode(form.levels).ok()? })
    }

    fn unknown() -> Option<Self> {
        Some(Self::default())
    }
}
