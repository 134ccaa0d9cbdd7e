//! Programs that must behave under the layer as they do without it, and give no finding.

mod arguments;
mod carried;
mod completion;
mod endings;
mod features;
mod idioms;
mod ignored;
mod mapping;
mod process;
mod threads;
mod writers;

pub const GROUPS: &[&[crate::Scenario]] = &[
    mapping::SCENARIOS,
    completion::SCENARIOS,
    writers::SCENARIOS,
    process::SCENARIOS,
    arguments::SCENARIOS,
    ignored::SCENARIOS,
    idioms::SCENARIOS,
    carried::SCENARIOS,
    features::SCENARIOS,
    threads::SCENARIOS,
    endings::SCENARIOS,
];
