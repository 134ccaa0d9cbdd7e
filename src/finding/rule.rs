//! Every rule that a finding can name.

pub struct Rule {
    pub name: &'static str,
    pub meaning: &'static str,
}

const fn rule(name: &'static str, meaning: &'static str) -> Rule {
    Rule { name, meaning }
}

pub const RULES: &[Rule] = &[
    rule("undefined-discard", "Contents are thrown away, and later read or loaded"),
    rule("undefined-retransition", "An image that holds data is moved from UNDEFINED again"),
    rule("uninitialized-read", "Contents are read that were never written"),
    rule("layout-mismatch", "A call states a layout that the image is not in"),
    rule("queue-ownership", "A transfer between queue families is missing or unmatched"),
    rule("use-after-destroy", "A destroyed object is used, directly or through another"),
    rule("destroy-in-flight", "An object is destroyed before its work was seen to complete"),
    rule(
        "reset-in-flight",
        "An object is reset or recorded again before its work was seen to complete",
    ),
    rule("leak", "An object outlives its parent"),
    rule("read-after-write", "A read lacks a dependency on an earlier write"),
    rule("write-after-read", "A write lacks a dependency on an earlier read"),
    rule("write-after-write", "A write lacks a dependency on an earlier write"),
    rule("host-write-in-flight", "The host changes bytes that pending work reads"),
    rule("missing-flush", "Writes to non-coherent memory are not flushed"),
    rule("semaphore-reuse", "A binary semaphore is signalled while a present may still wait on it"),
    rule("unsupported-on-target", "The target GPU lacks an extension, feature, format or limit"),
];
