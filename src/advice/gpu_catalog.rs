//! The usable memory and rough speed of GPU types, by the names that sites give them in Slurm.
//!
//! Where a name could mean several models, the figures are the smallest's. Speed is dense FP16 tensor TFLOPS.

use super::Policy;
use crate::model::Bytes;

/// A model's name, its usable MiB and its speed.
const MODELS: [(&str, u64, f64); 15] = [
    ("t4", 14_972, 65.0),
    ("v100", 16_160, 112.0),
    ("l4", 22_500, 121.0),
    ("a10", 22_500, 125.0),
    ("a10g", 22_500, 70.0),
    ("a30", 24_000, 165.0),
    ("a40", 45_400, 150.0),
    ("l40", 45_400, 181.0),
    ("l40s", 45_400, 362.0),
    ("a6000", 48_500, 155.0),
    ("a100", 40_192, 312.0),
    ("h100", 81_080, 756.0),
    ("gh200", 96_000, 989.0),
    ("h200", 143_000, 835.0),
    ("b200", 182_000, 2250.0),
];

/// A model with more memory, told apart by a word in its name.
const LARGER: [(&str, &str, u64); 2] = [("a100", "80", 81_000), ("v100", "32", 32_480)];

/// A MIG profile, its usable MiB (which its name overstates), and the slowest model that has it.
const PROFILES: [(&str, u64, &str); 19] = [
    ("1g.5gb", 4864, "a100"),
    ("1g.6gb", 5952, "a30"),
    ("1g.10gb", 9728, "a100"),
    ("1g.18gb", 16_384, "h200"),
    ("1g.20gb", 19_968, "a100"),
    ("1g.23gb", 20_992, "b200"),
    ("1g.45gb", 45_312, "b200"),
    ("2g.10gb", 9856, "a100"),
    ("2g.12gb", 11_968, "a30"),
    ("2g.20gb", 19_968, "a100"),
    ("2g.35gb", 33_280, "h200"),
    ("2g.45gb", 45_312, "b200"),
    ("3g.20gb", 19_968, "a100"),
    ("3g.40gb", 40_192, "a100"),
    ("3g.71gb", 71_424, "h200"),
    ("4g.20gb", 19_968, "a100"),
    ("4g.24gb", 24_000, "a30"),
    ("4g.40gb", 40_192, "a100"),
    ("4g.71gb", 71_424, "h200"),
];

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct GpuType {
    pub memory: Bytes,
    pub tflops: f64,
    pub is_slice: bool,
}

/// `name` is Slurm's type, or NVML's name for the device. The site's own description comes first.
pub fn look_up(name: &str, policy: &Policy) -> Option<GpuType> {
    let name = name.to_ascii_lowercase();
    let words: Vec<&str> = name.split(|c: char| !c.is_ascii_alphanumeric() && c != '.').collect();
    let model_named = |wanted: &str| MODELS.iter().find(|(model, ..)| *model == wanted);
    let model = words.iter().find_map(|word| model_named(word));
    let profile = words.iter().find(|word| word.contains("g.") && word.ends_with("gb"));
    let known = match profile {
        Some(profile) => {
            PROFILES.iter().find(|(known, ..)| known == profile).and_then(|&(profile, mib, slowest)| {
                let &(model, _, tflops) = model.or_else(|| model_named(slowest))?;
                let share = f64::from(profile.as_bytes()[0] - b'0') / if model == "a30" { 4.0 } else { 7.0 };
                Some((Bytes::mib(mib), tflops * share))
            })
        }
        None => model.map(|&(model, mib, tflops)| {
            let larger = LARGER
                .iter()
                .find(|(of, size, _)| *of == model && words.iter().any(|word| word.starts_with(size)));
            (Bytes::mib(larger.map_or(mib, |&(.., mib)| mib)), tflops)
        }),
    };
    let site = policy.gpus.get(&name).copied().unwrap_or_default();
    Some(GpuType {
        memory: site.memory.or(known.map(|(memory, _)| memory))?,
        tflops: site.tflops.or(known.map(|(_, tflops)| tflops))?,
        is_slice: profile.is_some(),
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::settings::Setting;

    #[test]
    fn names_are_matched_by_whole_words() {
        let mib = |name| look_up(name, &Policy::default()).map(|gpu| gpu.memory.whole_mib());
        let names = ["a100", "NVIDIA A100-SXM4-80GB", "a10", "nvidia_h200_1g.18gb", "a100_9g.9gb", "mystery"];
        assert_eq!(names.map(mib), [Some(40_192), Some(81_000), Some(22_500), Some(16_384), None, None]);
    }

    #[test]
    fn a_site_can_describe_its_own_types() {
        let mut policy = Policy::default();
        crate::settings::policy::set(
            &mut policy,
            &["gpus", "Mystery", "memory"],
            &Setting::One("12G".into()),
        )
        .unwrap();
        assert_eq!(look_up("mystery", &policy), None);
        crate::settings::policy::set(&mut policy, &["gpus", "mystery", "tflops"], &Setting::One("50".into()))
            .unwrap();
        assert_eq!(
            look_up("mystery", &policy),
            Some(GpuType { memory: Bytes::gib(12), tflops: 50.0, is_slice: false })
        );
    }
}
