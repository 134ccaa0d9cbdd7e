//! The MCP tools, asked in the order that their descriptions suggest.

use std::io::{BufRead, BufReader, Write};
use std::process::{Command, Stdio};

use serde_json::json;

use super::*;
use crate::harness::{assert_contains, attempt};

#[test]
fn the_tools_lead_from_the_summary_to_the_shaders_line() {
    attempt(|| {
        let folder = Folder::new();
        let program = losing("freed_buffer").with_fault_layer(&folder, &["VK_EXT_device_fault"]);
        let Dumped { folder, .. } =
            Dumped::by(folder, &["--crash-dump", "high"], &program, GAVE_UP)?;
        let mut server = Command::new(env!("CARGO_BIN_EXE_vkwitness"));
        let mut server =
            server.arg("mcp").stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let (mut input, mut replies) =
            (server.stdin.take().unwrap(), BufReader::new(server.stdout.take().unwrap()).lines());
        let mut ask = |method: &str, params: Value| {
            writeln!(
                input,
                "{}",
                json!({"jsonrpc": "2.0", "id": 1, "method": method, "params": params})
            )
            .unwrap();
            serde_json::from_str::<Value>(&replies.next().unwrap().unwrap()).unwrap()["result"]
                .take()
        };
        let client = json!({"name": "test", "version": "1"});
        ask(
            "initialize",
            json!({"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": client}),
        );
        let path = folder.path(DUMP);
        let prompt =
            ask("prompts/get", json!({"name": "analyze_crash", "arguments": {"file_path": path}}));
        assert_contains(
            text(&prompt["messages"][0]["content"]["text"]),
            "the exact change to the source",
        );
        let mut tool = |name: &str, mut arguments: Value| {
            arguments["file_path"] = json!(path);
            let mut reply = ask("tools/call", json!({"name": name, "arguments": arguments}));
            if reply["isError"] == true {
                reply["content"][0]["text"].take()
            } else {
                reply["structuredContent"].take()
            }
        };

        let cause = tool("get_crash_summary", json!({}))["cause"].take();
        assert_contains(text(&cause["freed_at"]["source"]["code"]), "// guilty");
        let owner =
            tool("get_crash_page_faults", json!({}))["page_faults"][0]["owners"][0]["object"]
                .take();
        assert_eq!(owner["name"], "Particles");
        let story = tool("get_crash_resource_timeline", json!({"object": owner["id"]}));
        assert!(
            items(&story["objects"][0]["timeline"]).any(|step| step["what"] == "destroyed"),
            "{story}"
        );
        let events = tool("get_crash_events", json!({}));
        assert!(
            items(&events["events"])
                .any(|it| it["name"] == "Simulate" && it["status"] == "in_flight")
        );
        let hash =
            tool("list_crash_shaders", json!({}))["pipelines"][0]["shaders"][0]["hash"].take();
        let first = tool("get_crash_shader_code", json!({"shader": hash, "limit": 5}));
        let rest =
            tool("get_crash_shader_code", json!({"shader": hash, "cursor": first["next_cursor"]}));
        assert_eq!(first["total"], 5 + items(&rest["lines"]).count());
        assert_contains(&rest["lines"].to_string(), "total = particles.mass");

        assert_eq!(
            tool("list_crash_objects", json!({"object": "Grav*"}))["objects"][0]["type"],
            "VkPipeline"
        );
        assert_eq!(tool("get_crash_details", json!({}))["program"]["tier"], "high");
        assert_eq!(tool("list_crash_blobs", json!({}))["total"], 0);
        assert!(tool("list_crash_findings", json!({}))["findings"].is_array());
        assert_contains(
            text(&tool("get_crash_shader_code", json!({"shader": "z"}))),
            "list_crash_shaders",
        );
        drop(input);
        assert!(server.wait().unwrap().success());
        Ok(())
    });
}
