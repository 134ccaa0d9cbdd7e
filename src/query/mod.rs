//! Answers questions about a capture. The command line, the MCP server and the report are built on
//! this.

mod audit;
mod flaw;
mod slice;
mod symbols;

pub use audit::{Audit, FindingFilter, audit};
pub use flaw::Flaw;
pub use slice::{Ranges, Slice};
pub use symbols::{Symbolizer, symbolize};
