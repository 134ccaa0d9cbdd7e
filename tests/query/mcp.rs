//! The MCP server, through the official Python client in `mcp_client.py`.

use crate::desk::{Desk, VKWITNESS};
use crate::findings::faulty;
use crate::script::{Program, Script, at};
use ash::vk;

#[test]
fn the_official_client_gets_every_answer() {
    let desk = Desk::with(&Program { filler: 400, ..faulty() });
    if !desk
        .command("python3")
        .args(["-c", "import mcp"])
        .output()
        .is_ok_and(|it| it.status.success())
    {
        return crate::peer::missing("Python's mcp package");
    }
    desk.write(
        "sound.gfxr",
        Program { frames: 6, filler: 400, ..Program::default() }.script().bytes,
    );
    std::fs::copy(crate::target::demanding().path("a.gfxr"), desk.path("demanding.gfxr")).unwrap();
    desk.write("gpu.json", crate::target::capable().to_string().replace("8192", "2048"));
    let mut script = Script::new(0, &Default::default());
    let infos = vec![vk::DescriptorBufferInfo::default().range(vk::WHOLE_SIZE); 5000];
    let write = vk::WriteDescriptorSet::default()
        .descriptor_type(vk::DescriptorType::STORAGE_BUFFER)
        .buffer_info(&infos);
    script.call("vkUpdateDescriptorSets", &[script.device, 1, at(&write), 0, 0]);
    desk.write("huge_call.gfxr", script.bytes);

    let client = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/query/mcp_client.py");
    let ran = desk.command("python3").args([client, VKWITNESS]).output().unwrap();
    assert!(ran.status.success(), "{}", String::from_utf8_lossy(&ran.stderr));
}

#[test]
fn the_server_ends_quietly_with_its_input() {
    let ran = Desk::empty().run("mcp", 0);
    assert_eq!([ran.out, ran.err], ["", ""]);
}
