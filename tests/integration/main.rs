//! The `vkwitness` program and its layer, tested from outside through the real Vulkan loader.
//!
//! The tests run on lavapipe, under an Xvfb of their own, with the programs in `examples/`. By
//! default everything else comes from Debian's packages, which `scripts/test` installs. A test
//! that lacks one of those says that it skips, or fails if `CI=true`.
//!
//! | Variable | Names |
//! |---|---|
//! | `VKWITNESS_TEST_STACK` | a prefix with another loader, lavapipe and validation layer, such as conda-forge's |
//! | `VKWITNESS_TEST_GFXR` | a prefix or build folder with another GFXReconstruct |
//! | `VKWITNESS_TEST_APPS` | a prefix with recent `ffmpeg`, `ffplay` and `gtk4-rendernode-tool` |
//!
//! A failed test keeps its files under `target/tmp`.

#![cfg(all(target_os = "linux", feature = "tools"))]

mod activation;
mod adversity;
mod android;
mod correct;
mod crash;
mod demo;
mod doctor;
mod endings;
mod errors;
mod faulty;
mod frames;
mod fuzz;
mod harness;
mod inside_view;
mod install;
mod launcher;
mod random_sync;
mod real_programs;
mod trimming;
mod vkconfig;
