//! What the unit tests share.

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::{Config, RngSeed};

/// Makes a property test try the same cases on every run, and leave no files behind.
pub fn seeded() -> Config {
    Config { rng_seed: RngSeed::Fixed(0x5eed), failure_persistence: None, cases: 512, ..Config::default() }
}

/// Changes to an encoded value: new numbers in place of old ones, and stray bytes.
#[derive(Debug)]
pub struct Damage {
    numbers: Vec<(Index, &'static str)>,
    bytes: Vec<(Index, u8)>,
}

pub fn damage() -> impl Strategy<Value = Damage> {
    let extreme = select(vec![
        "0",
        "-1",
        "1",
        "0.0001",
        "4294967295",
        "18446744073709551615",
        "1e308",
        "-1e308",
        "null",
    ]);
    let bytes = prop_oneof![3 => Just(Vec::new()), 1 => vec(any::<(Index, u8)>(), 1..4)];
    (vec((any::<Index>(), extreme), 0..4), bytes).prop_map(|(numbers, bytes)| Damage { numbers, bytes })
}

impl Damage {
    pub fn to(&self, mut text: Vec<u8>) -> Vec<u8> {
        for (index, number) in &self.numbers {
            let starts: Vec<usize> =
                (1..text.len()).filter(|&at| text[at - 1] == b':' && text[at].is_ascii_digit()).collect();
            if let Some(&start) = starts.get(index.index(starts.len().max(1))) {
                let length = text[start..].iter().take_while(|byte| !b",}]".contains(byte)).count();
                text.splice(start..start + length, number.bytes());
            }
        }
        for (index, byte) in &self.bytes {
            *index.get_mut(&mut text) = *byte;
        }
        text
    }
}

/// A line of this process's `/proc/self/status`.
#[cfg(feature = "bench")]
pub fn own_memory(key: &str) -> crate::model::Bytes {
    let status = std::fs::read_to_string("/proc/self/status").unwrap();
    let kib = status
        .lines()
        .find_map(|line| line.strip_prefix(key)?.trim_matches([':', ' ', '\t', 'k', 'B']).parse().ok());
    crate::model::Bytes::kib(kib.unwrap())
}
