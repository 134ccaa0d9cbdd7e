//! The auditor beside Khronos synchronisation validation, on seeded random command streams.

use crate::harness::{Folder, assert_contains, attempt, example};

#[test]
fn the_auditor_follows_the_spec_where_validation_differs() {
    attempt(|| {
        let program = example("random_sync")
            .with_validation()?
            .env("VK_LAYER_ENABLES", "VK_VALIDATION_FEATURE_ENABLE_SYNCHRONIZATION_VALIDATION_EXT")
            .env("VK_LAYER_VALIDATE_SYNC", "1")
            .env("VK_LAYER_SYNCVAL_SHADER_ACCESSES_HEURISTIC", "1")
            .env("VK_LAYER_ENABLE_MESSAGE_LIMIT", "0");
        let outcome = Folder::new().run(&program).unless_skipped()?.exits_with(0);
        assert_contains(&outcome.stdout, "both find a hazard");
        assert_contains(&outcome.stdout, "neither finds a hazard");
        Ok(())
    });
}
