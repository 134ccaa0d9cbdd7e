//! However a program ends, its capture holds every call that had finished.

use crate::harness::{CAPTURE, Checked, Folder, GfxReconstruct};
use crate::harness::{assert_contains, attempt, scenario, vkwitness};
use std::os::unix::fs::PermissionsExt;

macro_rules! endings {
    ($($name:ident: $status:expr,)*) => {
        $(mod $name {
            use super::*;

            #[test]
            fn under_run() {
                attempt(|| completed_by_run(stringify!($name), $status));
            }

            #[test]
            fn then_recover() {
                attempt(|| completed_by_recover(stringify!($name), $status));
            }
        })*
    };
}

endings! {
    ends_by_sigkill: 128 + libc::SIGKILL,
    ends_by_sigsegv: 128 + libc::SIGSEGV,
    ends_by_abort: 128 + libc::SIGABRT,
    ends_by_exit: 7,
    ends_without_cleanup: 0,
    ends_with_a_thread_waiting: 128 + libc::SIGKILL,
}

fn completed_by_run(name: &str, status: i32) -> Checked {
    let folder = Folder::new();
    let witnessed = folder.witness(&scenario(name), status)?;
    witnessed.assert_silent();
    if name == "ends_with_a_thread_waiting" {
        let info = folder.run(&vkwitness(&["info", CAPTURE])).stdout;
        for text in [witnessed.outcome.stderr, info] {
            assert_contains(&text, "was inside vkWaitSemaphores when the program ended, with {");
            assert_contains(&text, r#""pValues":[1]"#);
        }
    }
    assert_every_call(&folder)
}

fn completed_by_recover(name: &str, status: i32) -> Checked {
    let (folder, home) = (Folder::new(), Folder::with_layer_registered());
    let program = scenario(name).registered(&home);
    folder.run(&program).unless_skipped()?.exits_with(status);
    folder.run(&vkwitness(&["recover", CAPTURE])).exits_with(0);
    assert_eq!(folder.findings(), []);
    assert_every_call(&folder)
}

fn assert_every_call(folder: &Folder) -> Checked {
    assert_eq!(
        folder.files(""),
        ["capture.findings.jsonl", CAPTURE],
        "nothing else is left behind"
    );
    for name in folder.files("") {
        assert_eq!(folder.path(&name).metadata().unwrap().permissions().mode() & 0o777, 0o600);
    }
    let stock = GfxReconstruct::find()?;
    let calls = stock.calls(folder, CAPTURE)?;
    let count = |wanted| calls.iter().filter(|(_, name)| name == wanted).count();
    assert_eq!([count("vkGetFenceStatus"), count("vkCmdSetLineWidth")], [250, 1000]);
    assert_eq!(calls.last().unwrap().1, "vkCmdSetLineWidth");
    assert_eq!(stock.replay(folder, CAPTURE)?.len(), 2);
    Ok(())
}
