//! Which commands and chained structs get a typed view in `codec::view`.
//!
//! Every struct that they reach without a `pNext` comes along. Views of everything would add a
//! quarter of a minute to each build.

/// One name a line, aliases resolved; `#` starts a comment.
pub fn names() -> impl Iterator<Item = &'static str> {
    include_str!("views.txt").lines().filter(|line| !line.is_empty() && !line.starts_with('#'))
}
