//! The tools and the prompt for crash dumps, one tool for each view.

use super::Server;
use super::answers::Desk;
use super::reply::{BUDGET, Reply};
use super::requests::{Word, request};
use crate::query::crash::{Crash, Event, Extent, Search, View};
use anyhow::{Result, bail, ensure};
use rmcp::Json;
use rmcp::handler::server::wrapper::Parameters;
use rmcp::model::{PromptMessage, Role};
use rmcp::{prompt, prompt_router, tool, tool_router};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};
use std::path::{Path, PathBuf};

request!(Whole [] {});
request!(List [paged] {});
request!(Events [paged] {
    /// Also open finished and unstarted labels, and list every command.
    #[serde(default)]
    pub whole: bool,
});
request!(Objects [paged] {
    /// An id, or a debug name or type such as VkImage, with * and ? as wildcards.
    pub object: Option<Word>,
});
request!(Disassembly [paged] {
    /// The shader's hash from list_crash_shaders, or its start.
    pub shader: String,
});

#[derive(Deserialize, JsonSchema)]
pub struct Analysis {
    /// Path of the .vkdump crash dump.
    pub file_path: String,
}

/// A tree as rows, since a page must be able to end anywhere.
fn flatten(events: &[Event], depth: usize, rows: &mut Vec<Value>) {
    for Event { kind, name, status, children } in events {
        rows.push(json!({"depth": depth, "kind": kind, "name": name, "status": status}));
        flatten(children, depth + 1, rows);
    }
}

impl Desk {
    fn crash(&self, path: &Path) -> Result<Crash> {
        let (symbolizer, sources) = (self.symbolizer(), self.sources.clone());
        Ok(Crash::open(
            path,
            Search { symbolizer, sources, shader_folders: self.shader_folders.clone() },
        )?)
    }

    fn whole_view(&self, request: Whole, view: View) -> Result<Reply> {
        let mut reply = Reply::default();
        reply.put_all(self.brief(self.crash(&request.file_path)?.json(view, Extent::Brief, None)));
        Ok(reply)
    }

    fn listed_view(&self, request: List, view: View, key: &'static str) -> Result<Reply> {
        let items = self.brief(self.crash(&request.file_path)?.json(view, Extent::Brief, None));
        let page = Reply::default().page(key, request.limit, request.cursor)?;
        Ok(page.fill(items.as_array().map_or(&[], Vec::as_slice)))
    }

    fn crash_events(&self, request: Events) -> Result<Reply> {
        let (crash, mut rows) = (self.crash(&request.file_path)?, Vec::new());
        flatten(
            &crash.events(if request.whole { Extent::Whole } else { Extent::Brief }),
            0,
            &mut rows,
        );
        let mut reply = Reply::default();
        reply.put("unmet_waits", self.brief_with(crash.unmet_waits(), 1), BUDGET / 4);
        Ok(reply.page("events", request.limit, request.cursor)?.fill(&rows))
    }

    fn crash_objects(&self, request: Objects, has_timelines: bool) -> Result<Reply> {
        let (crash, wanted) = (self.crash(&request.file_path)?, request.object.map(String::from));
        let ids = crash.find(wanted.as_deref(), has_timelines && wanted.is_none());
        if let Some(wanted) = wanted.filter(|_| ids.is_empty()) {
            bail!("no object is '{wanted}'; list_crash_objects lists them");
        }
        let mut page = Reply::default().page("objects", request.limit, request.cursor)?;
        let describe = |id| match crash.story(id) {
            Some(story) if !has_timelines => {
                let (object, size) = (story.object, story.size);
                json!({"id": object.id, "type": object.kind, "name": object.name, "size": size, "is_destroyed": story.is_destroyed})
            }
            story => self.brief_with(story, 1),
        };
        let mut rest = (0..).zip(&ids).skip(page.start.unwrap_or(0) as usize);
        let _ = rest.try_for_each(|(position, id)| page.push(position, || describe(*id)));
        Ok(Reply { total: Some(ids.len() as u64), ..page.finish() })
    }

    fn crash_disassembly(&self, request: Disassembly) -> Result<Reply> {
        let mut listings = self.crash(&request.file_path)?.listings(&request.shader);
        let (count, hash) = (listings.len(), request.shader);
        ensure!(
            count == 1,
            "{count} shaders have the hash '{hash}'; list_crash_shaders gives the hashes"
        );
        let (listing, mut reply) = (listings.remove(0), Reply::default());
        reply.put("shader", listing.shader, BUDGET / 4);
        let mut lines = listing.disassembly;
        for code in listing.driver_code {
            lines.push(format!("; {}: {}", code.name, code.representation));
            lines.extend(code.text.lines().map(String::from));
        }
        Ok(reply.page("lines", request.limit, request.cursor)?.fill(&lines))
    }
}

#[tool_router(router = crash_tools, vis = "pub(super)")]
impl Server {
    /// Explains a GPU crash dump (.vkdump). Start here. Gives the likely cause with its evidence and
    /// confidence, the guilty command, object and source lines, a signature for grouping, and `gaps`:
    /// what the dump cannot show. Next, for a bad address, get_crash_page_faults; for a hang or an
    /// unmet wait, get_crash_events.
    #[tool(annotations(read_only_hint = true, open_world_hint = false))]
    async fn get_crash_summary(&self, request: Parameters<Whole>) -> Result<Json<Reply>, String> {
        self.answer(request, |desk, request| desk.whole_view(request, View::Summary)).await
    }

    /// Gives the driver's fault reports and shader abort messages, and for each faulting address every
    /// resource that ever owned it, oldest first, and its neighbours. A freed owner suggests a use after
    /// free; a live neighbour just below, an overrun. Next, get_crash_resource_timeline for that object.
    #[tool(annotations(read_only_hint = true, open_world_hint = false))]
    async fn get_crash_page_faults(
        &self,
        request: Parameters<Whole>,
    ) -> Result<Json<Reply>, String> {
        self.answer(request, |desk, request| desk.whole_view(request, View::Faults)).await
    }

    /// Tells an object's life in a dump: creation, naming, binding, addresses and destruction, each with
    /// its frame and source line. Without `object`, that of every buffer, image and allocation. Next,
    /// get_crash_events, to see which work still used it.
    #[tool(annotations(read_only_hint = true, open_world_hint = false))]
    async fn get_crash_resource_timeline(
        &self,
        request: Parameters<Objects>,
    ) -> Result<Json<Reply>, String> {
        self.answer(request, |desk, request| desk.crash_objects(request, true)).await
    }

    /// Gives the markers of a dump: queues, submits, debug labels, passes and commands as rows with a
    /// depth, each finished, in flight or not started, and the semaphore and event waits that nothing
    /// meets. Next, list_crash_shaders for what the commands in flight ran.
    #[tool(annotations(read_only_hint = true, open_world_hint = false))]
    async fn get_crash_events(&self, request: Parameters<Events>) -> Result<Json<Reply>, String> {
        self.answer(request, Desk::crash_events).await
    }

    /// Lists the pipelines in flight in a dump: each shader's hash and candidate accesses and loops with
    /// their source lines, and each action's dispatch size, push constants, pointers and descriptors.
    /// Waves and registers are not available. Next, get_crash_shader_code if there are no source lines.
    #[tool(annotations(read_only_hint = true, open_world_hint = false))]
    async fn list_crash_shaders(&self, request: Parameters<List>) -> Result<Json<Reply>, String> {
        self.answer(request, |desk, request| desk.listed_view(request, View::Shaders, "pipelines"))
            .await
    }

    /// Disassembles one shader in flight, with source lines as comments and candidates marked `<-`,
    /// followed by the driver's machine code if the dump has it.
    #[tool(annotations(read_only_hint = true, open_world_hint = false))]
    async fn get_crash_shader_code(
        &self,
        request: Parameters<Disassembly>,
    ) -> Result<Json<Reply>, String> {
        self.answer(request, Desk::crash_disassembly).await
    }

    /// Lists the API objects of a dump that were alive or lately destroyed, with ids and debug names.
    #[tool(annotations(read_only_hint = true, open_world_hint = false))]
    async fn list_crash_objects(
        &self,
        request: Parameters<Objects>,
    ) -> Result<Json<Reply>, String> {
        self.answer(request, |desk, request| desk.crash_objects(request, false)).await
    }

    /// Lists what the barrier and lifetime audit had found before the crash. An earlier
    /// `destroy-in-flight` or `use-after-destroy` is often the root cause.
    #[tool(annotations(read_only_hint = true, open_world_hint = false))]
    async fn list_crash_findings(&self, request: Parameters<List>) -> Result<Json<Reply>, String> {
        self.answer(request, |desk, request| desk.listed_view(request, View::Findings, "findings"))
            .await
    }

    /// Lists the data that the application attached to a dump, with metadata and the start of each.
    #[tool(annotations(read_only_hint = true, open_world_hint = false))]
    async fn list_crash_blobs(&self, request: Parameters<List>) -> Result<Json<Reply>, String> {
        self.answer(request, |desk, request| desk.listed_view(request, View::Blobs, "blobs")).await
    }

    /// Describes a dump's file, program, tier, GPU, driver and extensions.
    #[tool(annotations(read_only_hint = true, open_world_hint = false))]
    async fn get_crash_details(&self, request: Parameters<Whole>) -> Result<Json<Reply>, String> {
        self.answer(request, |desk, request| desk.whole_view(request, View::Details)).await
    }
}

#[prompt_router(router = "crash_prompts", vis = "pub(super)")]
impl Server {
    /// Finds why the GPU was lost or hung, from a crash dump, and proposes the change to the source.
    #[prompt]
    async fn analyze_crash(&self, request: Parameters<Analysis>) -> Vec<PromptMessage> {
        let text = format!(
            "Find the cause of the GPU crash in {}, and fix it.\n\
             1. Call get_crash_summary. Note the confidence, and the gaps.\n\
             2. Call get_crash_page_faults. For each owner or close neighbour of a faulting address, and \
             for the summary's object, call get_crash_resource_timeline.\n\
             3. Call get_crash_events, and find the innermost labels and commands in flight, and any \
             unmet wait.\n\
             4. Call list_crash_shaders. Check dispatch sizes, push constants and descriptors against the \
             candidate lines; use get_crash_shader_code where there is no source.\n\
             5. Call list_crash_findings, for an earlier fault with the same objects.\n\
             6. Open the source lines: where the command was recorded, where the object was freed or \
             should have been signalled, and the shader. Search for labels and debug names if a line is \
             missing.\n\
             7. End with the cause, the evidence, how sure it is, and the exact change to the source. If \
             the dump cannot settle it, say which tier to run with next.",
            request.0.file_path
        );
        vec![PromptMessage::new_text(Role::User, text)]
    }
}
