//! Two accesses, one of them a write, have no sufficient dependency between them.

use super::{Cause, Rule, Story, error_if};
use crate::audit::words::{self, Spelling, call};
use crate::lower::scope::{ALL_COMMANDS, HOST, Masks, PRESENT, Stages, Usage};
use crate::state::fault::{Fault, Gap, Hazard, NearMiss};
use crate::state::hazard::{Past, Traits};
use crate::state::site::Site;

const READ_AFTER_WRITE: &str = "read-after-write";
const WRITE_AFTER_READ: &str = "write-after-read";
const WRITE_AFTER_WRITE: &str = "write-after-write";

fn role(access: &Past) -> &'static str {
    match access {
        _ if access.traits.contains(Traits::TRANSITION) => "transition",
        _ if access.is_write() => "write",
        _ => "read",
    }
}

/// `the store operation of vkCmdEndRendering`.
fn describe(access: &Past, site: &Site) -> String {
    let what = match access.traits {
        traits if traits.contains(Traits::TRANSITION) => "layout transition",
        traits if traits.contains(Traits::LOAD) => "load operation",
        traits if traits.contains(Traits::STORE) => "store or resolve operation",
        _ if access.usage == Usage::PRESENT_READ => {
            return format!("the presentation engine's read ({})", call(site));
        }
        _ if access.usage.is_shader() && access.is_write() => "shader write",
        _ if access.usage.is_shader() => "shader read",
        _ => role(access),
    };
    format!("the {what} of {}", call(site))
}

/// The stages to name for an access. Where either of two would do, all transfers are suggested.
fn stages(access: &Past) -> Stages {
    match access.usage {
        Usage::TRANSITION => ALL_COMMANDS,
        Usage::FILL_WRITE => crate::schema::vk::PIPELINE_STAGE_2_ALL_TRANSFER_BIT,
        usage => 1 << usage.stages().trailing_zeros(),
    }
}

/// `srcStageMask = X, dstStageMask = Y`, for the masks that are not empty.
fn assignments(
    masks: &Masks,
    spelling: Spelling,
    form: impl Fn(&str, String) -> String,
) -> Vec<String> {
    let all = [
        ("srcStageMask", masks.src_stages, spelling.stages(masks.src_stages)),
        ("srcAccessMask", masks.src_access, spelling.access(masks.src_access)),
        ("dstStageMask", masks.dst_stages, spelling.stages(masks.dst_stages)),
        ("dstAccessMask", masks.dst_access, spelling.access(masks.dst_access)),
    ];
    all.into_iter().filter(|it| it.1 != 0).map(|(name, _, bits)| form(name, bits)).collect()
}

fn suggestion(masks: &Masks, spelling: Spelling) -> String {
    assignments(masks, spelling, |name, bits| format!("{name} = {bits}")).join(", ")
}

impl Hazard {
    /// The masks of a barrier that would do.
    fn needed(&self) -> Masks {
        let Self { first, second, .. } = self;
        let access = |it: &Past| {
            if first.is_write() && it.usage != Usage::TRANSITION { it.usage.access() } else { 0 }
        };
        Masks {
            src_stages: stages(first),
            src_access: access(first),
            dst_stages: if second.usage == Usage::TRANSITION { 0 } else { stages(second) },
            dst_access: access(second),
        }
    }

    fn mend(&self, miss: &NearMiss) -> String {
        let (barrier, spelling, mut needed) =
            (call(&miss.site), Spelling::of(&miss.site), self.needed());
        if self.first.usage == Usage::TRANSITION && miss.site == self.first_site {
            // Its own transition follows whatever its first scope holds.
            needed.src_stages = 0;
        }
        let suggestion = suggestion(&needed, spelling);
        let wanted = |lacks: u64, needed: u64| if lacks == 0 { 0 } else { needed };
        let lacks = Masks {
            src_stages: wanted(miss.lacks.src_stages, needed.src_stages),
            dst_stages: wanted(miss.lacks.dst_stages, needed.dst_stages),
            ..miss.lacks
        };
        let flaws = assignments(&lacks, spelling, |name, bits| format!("its {name} lacks {bits}"));
        match flaws.is_empty() {
            false => format!(
                "{barrier} comes closest, but {}; these masks would do: {suggestion}",
                flaws.join(" and ")
            ),
            true if miss.is_elsewhere => {
                format!(
                    "{barrier} has the right masks, but names another resource or range; add a barrier on this one with {suggestion}"
                )
            }
            true => format!(
                "{barrier} comes closest, but does not follow the earlier access in time or chain with it; these masks would do: {suggestion}"
            ),
        }
    }

    fn fix(&self, at: &Site) -> String {
        let (from, to) = (self.first.usage.stages(), self.second.usage.stages());
        match &self.gap {
            _ if to == HOST => "wait for the fence or timeline value of the earlier work first".into(),
            Gap::NoSemaphore if to == PRESENT => {
                "signal a semaphore, with all stages, from the submission that last writes the image, and pass it in pWaitSemaphores".into()
            }
            Gap::NoSemaphore if from == PRESENT => "make the submission wait on the semaphore that was given to the acquisition".into(),
            Gap::NoSemaphore => format!(
                "they are on different queues: signal a semaphore after the first, with {}, and wait on it before the second, with {}",
                Spelling::Second.stages(stages(&self.first)),
                Spelling::Second.stages(stages(&self.second)),
            ),
            Gap::WaitStages if self.second.usage == Usage::TRANSITION => format!(
                "the semaphore's wait does not hold the transition back: put the stage that the submission waits at into the srcStageMask of {}",
                if call(at).contains("RenderPass") { "a dependency from VK_SUBPASS_EXTERNAL" } else { "this barrier" },
            ),
            Gap::WaitStages => format!("add {} to the stages that the submission waits on its semaphore at", Spelling::Second.stages(stages(&self.second))),
            Gap::Barrier(miss) => self.mend(miss),
            Gap::NoBarrier if call(at).contains("RenderPass") || call(at).contains("Subpass") => {
                format!("add a subpass dependency, or a barrier before the pass, with {}", suggestion(&self.needed(), Spelling::First))
            }
            Gap::NoBarrier => format!("there is no barrier between them: add one with {}", suggestion(&self.needed(), Spelling::Second)),
        }
    }
}

impl Rule for Hazard {
    fn cause(&self) -> Cause {
        let Self { first, second, .. } = self;
        let rule = match (first.is_write(), second.is_write()) {
            (true, true) => WRITE_AFTER_WRITE,
            (true, false) => READ_AFTER_WRITE,
            (false, _) => WRITE_AFTER_READ,
        };
        let severity = error_if(!(first.traits | second.traits).contains(Traits::LIKELY));
        let bits = [
            first.usage.stages(),
            first.usage.access(),
            second.usage.stages(),
            second.usage.access(),
        ];
        Cause {
            rule,
            severity,
            detail: bits.iter().fold(0, |all, bits| all << 8 | u64::from(bits.trailing_zeros())),
        }
    }

    fn tell(&self, fault: &Fault) -> Story {
        let alias = fault
            .others
            .first()
            .map(|it| format!(" in {}, which shares its memory", words::object(it)));
        let mut related = vec![(role(&self.first), self.first_site)];
        if let Gap::Barrier(miss) = &self.gap
            && ![fault.at.site, self.first_site].contains(&miss.site)
        {
            related.push(("barrier", miss.site));
        }
        Story {
            message: format!(
                "on {}, {} is not synchronised with {}{}",
                words::subject(fault),
                describe(&self.second, &fault.at.site),
                describe(&self.first, &self.first_site),
                alias.unwrap_or_default(),
            ),
            fix: self.fix(&fault.at.site),
            related,
        }
    }
}
