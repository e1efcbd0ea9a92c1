//! Feeds the target that `RIGHTSIZE_FUZZ_TARGET` names. One program for all of them is linked only once.
#![no_main]

use std::sync::LazyLock;

static TARGET: LazyLock<fn(&[u8])> = LazyLock::new(|| {
    let name = std::env::var("RIGHTSIZE_FUZZ_TARGET").unwrap_or_default();
    spank_rightsize::fuzz::target(&name).unwrap_or_else(|| panic!("there is no target {name:?}"))
});

libfuzzer_sys::fuzz_target!(|input: &[u8]| TARGET(input));
