//! Programs that must behave under the layer as they do without it, and give no finding.

mod arguments;
mod carried;
mod completion;
mod endings;
mod features;
mod idioms;
mod ignored;
mod imports;
mod mapping;
mod process;
mod samples;
mod threads;
mod writers;

pub const GROUPS: &[&[crate::Scenario]] = &[
    imports::SCENARIOS,
    mapping::SCENARIOS,
    completion::SCENARIOS,
    writers::SCENARIOS,
    process::SCENARIOS,
    arguments::SCENARIOS,
    ignored::SCENARIOS,
    idioms::SCENARIOS,
    carried::SCENARIOS,
    features::SCENARIOS,
    samples::SCENARIOS,
    threads::SCENARIOS,
    endings::SCENARIOS,
];
