//! The SPIR-V of `build/emit/shaders.rs`.

include!(concat!(env!("OUT_DIR"), "/shaders.rs"));
