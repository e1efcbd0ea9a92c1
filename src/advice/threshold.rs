//! The numbers that a site can change. Those that size a request are here, and the rest are beside their rules.

use crate::model::RuleId;

/// A number that a site can change, as `rules.RULE.KEY`.
pub struct Threshold {
    pub(super) rule: RuleId,
    pub key: &'static str,
    pub default: Amount,
    pub meaning: &'static str,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Amount {
    /// A share runs from 0 to 1.
    Share(f64),
    /// A factor runs from 1 to 100.
    Factor(f64),
    Count(f64),
    Seconds(f64),
    Mib(f64),
}

impl Amount {
    pub(super) fn number(self) -> f64 {
        let (Self::Share(number)
        | Self::Factor(number)
        | Self::Count(number)
        | Self::Seconds(number)
        | Self::Mib(number)) = self;
        number
    }

    /// Returns the amount as it is written in the settings file.
    pub fn setting(self) -> String {
        match self {
            Self::Seconds(seconds) if seconds % 60.0 == 0.0 => format!("\"{}m\"", seconds / 60.0),
            Self::Seconds(seconds) => format!("\"{seconds}s\""),
            Self::Mib(mib) => format!("\"{mib}M\""),
            other => other.number().to_string(),
        }
    }
}

impl Threshold {
    pub(super) const fn new(rule: RuleId, key: &'static str, default: Amount, meaning: &'static str) -> Self {
        Self { rule, key, default, meaning }
    }
}

pub(super) mod cores {
    use super::Amount::{Factor, Share};
    use super::Threshold;
    use crate::model::RuleId::{ExcessCpus, IoBound, SerialCode};

    pub const BELOW: Threshold = Threshold::new(
        ExcessCpus,
        "below",
        Share(0.5),
        "Fires when less than this share of the cores was busy",
    );
    pub const WASTE_BELOW: Threshold =
        Threshold::new(ExcessCpus, "waste_below", Share(0.1), "Under this share it is waste, not a tip");
    pub const SLOWDOWN: Threshold = Threshold::new(
        ExcessCpus,
        "slowdown",
        Share(0.05),
        "How much longer the run may take on fewer cores",
    );
    pub const SERIAL_PEAK: Threshold =
        Threshold::new(SerialCode, "peak", Factor(1.2), "Fires when no sample had more cores than this busy");
    pub const SERIAL_WORKING: Threshold =
        Threshold::new(SerialCode, "working", Share(0.3), "and one core was busy for this share of the run");
    pub const STALLED: Threshold = Threshold::new(
        IoBound,
        "stalled",
        Share(0.4),
        "Fires when the job waited for storage for this share of the run",
    );
}

pub(super) mod starved {
    use super::Amount::{Factor, Share};
    use super::Threshold;
    use crate::model::RuleId::{GpuIdlePhase, GpuStarved};

    pub const BELOW: Threshold =
        Threshold::new(GpuStarved, "below", Share(0.3), "Fires when the used GPUs were less busy than this");
    pub const FLAT_OUT: Threshold = Threshold::new(
        GpuStarved,
        "flat_out",
        Share(0.85),
        "and the cores, or a thread on each node, were this busy",
    );
    pub const GROWTH: Threshold =
        Threshold::new(GpuStarved, "growth", Factor(2.0), "The request is this many times the cores");
    pub const IDLE_PHASE: Threshold = Threshold::new(
        GpuIdlePhase,
        "above",
        Share(0.2),
        "Fires when the stretch is over this share of the run, and at least min_runtime long",
    );
}

pub(super) mod spinning {
    use super::Amount::{Factor, Seconds, Share};
    use super::Threshold;
    use crate::model::RuleId::GpuSpinning;

    pub const BUSY: Threshold =
        Threshold::new(GpuSpinning, "busy", Share(0.95), "Fires when a GPU was at least this busy,");
    pub const MEMORY_ACTIVITY: Threshold = Threshold::new(
        GpuSpinning,
        "memory_activity",
        Share(0.01),
        "used its memory for less than this share of the time, where that is known,",
    );
    pub const POWER: Threshold = Threshold::new(
        GpuSpinning,
        "power",
        Share(0.25),
        "and was below this share of its default power limit,",
    );
    pub const IDLE_POWER: Threshold = Threshold::new(
        GpuSpinning,
        "idle_power",
        Factor(1.35),
        "or below this many times its model's idle power,",
    );
    pub const SM_ACTIVITY: Threshold = Threshold::new(
        GpuSpinning,
        "sm_activity",
        Share(0.1),
        "or had less than this share of its compute units active,",
    );
    pub const DURING: Threshold =
        Threshold::new(GpuSpinning, "during", Share(0.3), "for this share of the run,");
    pub const TAIL: Threshold = Threshold::new(
        GpuSpinning,
        "tail",
        Seconds(600.0),
        "or, after real work, for this long without a break",
    );
}

pub(super) mod memory {
    use super::Amount::{Factor, Mib, Share};
    use super::Threshold;
    use crate::model::RuleId::{ExcessMemory, MemoryThrashing, MemoryTight, OutOfMemory};

    pub const BELOW: Threshold = Threshold::new(
        ExcessMemory,
        "below",
        Share(0.5),
        "Fires when the peak is under this share of the allocation",
    );
    pub const HEADROOM: Threshold = Threshold::new(
        ExcessMemory,
        "headroom",
        Factor(1.5),
        "The request is this many times one run's peak. If it is set, many runs get no less",
    );
    pub const UNCERTAIN_HEADROOM: Threshold = Threshold::new(
        ExcessMemory,
        "uncertain_headroom",
        Factor(2.0),
        "The same, if the true peak may be higher",
    );
    pub const MIN_SAVING: Threshold =
        Threshold::new(ExcessMemory, "min_saving", Mib(256.0), "A smaller saving on a node is not mentioned");
    pub const TIGHT: Threshold = Threshold::new(
        MemoryTight,
        "above",
        Share(0.9),
        "Fires when the peak is over this share of the allocation",
    );
    pub const GROWTH: Threshold =
        Threshold::new(OutOfMemory, "growth", Factor(2.0), "The request is this many times the old limit");
    pub const REREAD: Threshold = Threshold::new(
        MemoryThrashing,
        "reread",
        Factor(1.0),
        "Fires when this many times the job's memory was evicted and read again",
    );
}

pub(super) mod time {
    use super::Amount::{Factor, Seconds, Share};
    use super::Threshold;
    use crate::model::RuleId::{ExcessTime, Timeout};

    pub const BELOW: Threshold = Threshold::new(
        ExcessTime,
        "below",
        Share(0.5),
        "Fires when the run took under this share of its limit",
    );
    pub const HEADROOM: Threshold =
        Threshold::new(ExcessTime, "headroom", Factor(1.5), "The request is this many times the run");
    pub const MIN_LIMIT: Threshold =
        Threshold::new(ExcessTime, "min_limit", Seconds(600.0), "and never less than this");
    pub const GROWTH: Threshold =
        Threshold::new(Timeout, "growth", Factor(2.0), "The request is this many times the old limit");
    pub const IDLE_TAIL: Threshold = Threshold::new(
        Timeout,
        "idle_tail",
        Share(0.25),
        "Idleness for this share of the run, at its end, counts as a hang",
    );
}

pub(super) mod harm {
    use super::Amount::Factor;
    use super::Threshold;
    use crate::model::RuleId::CutDidHarm;

    pub const SLOWER: Threshold = Threshold::new(
        CutDidHarm,
        "slower",
        Factor(1.5),
        "A run that completed counts if it took this many times as long as the same work ever did",
    );
}
