//! The `vkwitness` program: a file for each subcommand, each with `Args` and `run`.
//!
//! Data goes to stdout and messages to stderr. A subcommand's error becomes exit status 2.

mod android;
mod audit;
mod calls;
mod completions;
mod convert;
mod crash;
mod diff;
mod doctor;
mod history;
mod index;
mod info;
mod input;
mod install;
mod library;
mod mcp;
mod objects;
mod options;
mod output;
mod recording;
mod recover;
mod report;
mod run;

use clap::{Parser, Subcommand};
use std::process::ExitCode;

/// A usage error or an unreadable input.
const EXIT_BAD_INPUT: u8 = 2;

/// Records Vulkan programs, audits their barriers and lifetimes, and answers questions about
/// captures
#[derive(Parser)]
#[command(name = "vkwitness", version, max_term_width = 100)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    Run(run::Args),
    Audit(audit::Args),
    Info(info::Args),
    Calls(calls::Args),
    History(history::Args),
    Objects(objects::Args),
    Diff(diff::Args),
    Report(report::Args),
    Convert(convert::Args),
    Mcp(mcp::Args),
    Crash(crash::Args),
    Index(index::Args),
    Recover(recover::Args),
    Completions(completions::Args),
    Install(install::Args),
    Uninstall(install::UninstallArgs),
    Doctor(doctor::Args),
    Android(android::Args),
}

pub fn main() -> ExitCode {
    let outcome = match Cli::parse().command {
        Command::Run(args) => run::run(args),
        Command::Audit(args) => audit::run(args),
        Command::Info(args) => info::run(args),
        Command::Calls(args) => calls::run(args),
        Command::History(args) => history::run(args),
        Command::Objects(args) => objects::run(args),
        Command::Diff(args) => diff::run(args),
        Command::Report(args) => report::run(args),
        Command::Convert(args) => convert::run(args),
        Command::Mcp(args) => mcp::run(args),
        Command::Crash(args) => crash::run(args),
        Command::Index(args) => index::run(args),
        Command::Recover(args) => recover::run(args),
        Command::Completions(args) => completions::run(args),
        Command::Install(args) => install::run(args),
        Command::Uninstall(args) => install::uninstall(args),
        Command::Doctor(args) => doctor::run(args),
        Command::Android(args) => android::run(args),
    };
    outcome.unwrap_or_else(|error| {
        output::error(format_args!("{error:#}"));
        ExitCode::from(EXIT_BAD_INPUT)
    })
}
