//! Lists of trackable resources, such as `cpu=4,mem=64G,gres/gpu:a100=2`.

use super::values;
use crate::model::{Allocation, Bytes, only};

#[derive(Clone, Copy)]
pub struct Tres<'a>(pub &'a str);

impl<'a> Tres<'a> {
    fn items(self) -> impl Iterator<Item = (&'a str, &'a str)> {
        self.0.split(',').filter_map(|item| item.split_once('='))
    }

    pub fn get(self, name: &str) -> Option<&'a str> {
        if self.0.is_empty() {
            return None;
        }
        self.items().find_map(|(key, value)| key.trim().eq_ignore_ascii_case(name).then_some(value))
    }

    pub fn count(self, name: &str) -> Option<u32> {
        // Without --noconvert, 2048 cores print as 2K.
        u32::try_from(values::size(self.get(name)?, Bytes(1))?.0).ok()
    }

    /// Returns the memory of a request, an allocation or a limit, where a bare number counts MiB.
    pub fn memory(self) -> Option<Bytes> {
        values::size(self.get("mem")?, Bytes::mib(1)).filter(|&memory| memory > Bytes::ZERO)
    }

    fn typed_gpus(self) -> impl Iterator<Item = (&'a str, u32)> {
        self.items().filter_map(|(key, value)| {
            let (name, kind) = key.split_once(':')?;
            name.eq_ignore_ascii_case("gres/gpu").then_some((kind, value.parse().ok()?))
        })
    }

    /// The untyped count covers the typed ones. `None` proves nothing: a site may not track GPUs.
    pub fn gpus(self) -> Option<u32> {
        self.count("gres/gpu")
            .or_else(|| self.typed_gpus().map(|(_, count)| count).reduce(u32::saturating_add))
    }

    /// Returns the GPU types of a list of billing weights. The name is empty for the weight of every GPU.
    pub fn gpu_weights(self) -> Vec<(String, f64)> {
        let weight = |(key, value): (&str, &str)| {
            let (name, kind) = key.split_once(':').unwrap_or((key, ""));
            let weight = value.parse().ok().filter(|weight: &f64| weight.is_finite())?;
            name.eq_ignore_ascii_case("gres/gpu").then(|| (kind.to_owned(), weight))
        };
        self.items().filter_map(weight).collect()
    }

    pub fn allocation(self) -> Allocation {
        let kinds = self.typed_gpus().map(|(kind, _)| kind);
        Allocation {
            cpus: self.count("cpu"),
            memory: self.memory(),
            gpus: self.gpus(),
            billing: self.count("billing"),
            gpu_kind: only(kinds).map(str::to_owned),
            shares_gpu: self
                .items()
                .any(|(key, _)| key.starts_with("gres/shard") || key.starts_with("gres/mps")),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn typed_gpus_are_counted_once() {
        let lists = [
            "gres/gpu:a100=2",
            "gres/gpu:a100=2,gres/gpu=2",
            "gres/gpu:a100=1,gres/gpu:v100=2",
            "cpu=1,gres/gpumem=5",
        ];
        assert_eq!(lists.map(|list| Tres(list).gpus()), [Some(2), Some(2), Some(3), None]);
    }
}
