//! The tool definitions, and the one MCP handler that every transport mounts.

use std::sync::{Arc, LazyLock};

use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CallToolResult, CancelledNotificationParam, ContentBlock, Implementation,
    JsonObject, ListToolsResult, PaginatedRequestParams, RequestId, ServerCapabilities, ServerConfig,
};
use rmcp::service::{NotificationContext, RequestContext};
use rmcp::{ErrorData, RoleServer, ServerHandler};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::protocol::Failure;

static DEFINITIONS: LazyLock<Vec<rmcp::model::Tool>> =
    LazyLock::new(|| serde_json::from_str(include_str!("tools.json")).expect("tools.json defines tools"));
static SPEC_DEFINITIONS: LazyLock<Vec<rmcp::model::Tool>> =
    LazyLock::new(|| serde_json::from_str(include_str!("spec_tools.json")).expect("spec_tools.json defines tools"));

/// What a run is offered besides the four plain tools. What it cannot use stays out of its model's context.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Toolset {
    pub specs: bool,
    /// `send_message` can ask for a change.
    pub adds_changes: bool,
    /// `complete_task` takes a verdict.
    pub reviews: bool,
}

impl Toolset {
    fn definitions(self) -> Vec<rmcp::model::Tool> {
        let mut tools = DEFINITIONS.clone();
        let mut set = |tool: Tool, argument: &str, schema: Value| {
            let tool = tools.iter_mut().find(|known| known.name == <&str>::from(tool)).expect("tools.json has it");
            Arc::make_mut(&mut tool.input_schema)["properties"][argument] = schema;
        };
        if self.adds_changes {
            let about = "A change goes to a builder, and is checked, reviewed and merged as one commit";
            let kind =
                json!({"type": "string", "enum": ["note", "task", "change"], "default": "note", "description": about});
            set(Tool::SendMessage, "kind", kind);
            let about = "Ids of the changes that this change builds on";
            set(
                Tool::SendMessage,
                "after",
                json!({"type": "array", "items": {"type": "string"}, "description": about}),
            );
        }
        if self.reviews {
            let about = "Required for a review";
            set(
                Tool::CompleteTask,
                "verdict",
                json!({"type": "string", "enum": ["approve", "revise"], "description": about}),
            );
        }
        tools.extend(SPEC_DEFINITIONS.iter().filter(|_| self.specs).cloned());
        tools
    }
}

#[derive(
    Clone, Copy, Debug, PartialEq, Serialize, Deserialize, strum::EnumString, strum::IntoStaticStr, strum::Display,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Tool {
    CrewRoster,
    SendMessage,
    CompleteTask,
    MyTasks,
    SpecList,
    SpecRead,
    SpecSearch,
    SpecPropose,
    SpecComment,
}

impl Tool {
    pub fn is_for_specs(self) -> bool {
        !matches!(self, Self::CrewRoster | Self::SendMessage | Self::CompleteTask | Self::MyTasks)
    }

    /// The argument that only some toolsets list.
    pub fn argument_for_changes(self) -> Option<&'static str> {
        match self {
            Self::SendMessage => Some("after"),
            Self::CompleteTask => Some("verdict"),
            _ => None,
        }
    }

    pub fn argument_names(self) -> impl Iterator<Item = &'static str> {
        let name: &str = self.into();
        let definitions = if self.is_for_specs() { &SPEC_DEFINITIONS } else { &DEFINITIONS };
        definitions
            .iter()
            .filter(move |tool| tool.name == name)
            .filter_map(|tool| tool.input_schema.get("properties")?.as_object())
            .flat_map(|properties| properties.keys().map(String::as_str))
    }
}

/// A call as the model made it. Only the broker judges the arguments.
#[derive(Clone, Serialize, Deserialize)]
pub struct ToolCall {
    pub tool: Tool,
    pub arguments: JsonObject,
}

/// How a transport reaches the broker's service.
pub trait ToolHost: Send + Sync + 'static {
    fn call(
        &self,
        call: ToolCall,
        context: RequestContext<RoleServer>,
    ) -> impl Future<Output = Result<String, Failure>> + Send;

    /// The client asks for the tools.
    fn listing(&self, context: &RequestContext<RoleServer>) -> impl Future<Output = Toolset> + Send;

    /// A tool that is not listed, which only a hook can call. The text is its answer, and None means that there is no such tool.
    fn hook(&self, _request: &CallToolRequestParams) -> impl Future<Output = Option<String>> + Send {
        async { None }
    }

    /// The client gave up on a request, perhaps after its reply was written.
    fn cancelled(&self, _request: RequestId) -> impl Future<Output = ()> + Send {
        async {}
    }
}

pub struct CrewTools<H>(pub H);

impl<H: ToolHost> ServerHandler for CrewTools<H> {
    fn get_info(&self) -> ServerConfig {
        ServerConfig::new(ServerCapabilities::builder().enable_tools().build())
            .with_server_info(Implementation::new("crewline", crate::VERSION))
    }

    async fn list_tools(
        &self,
        _page: Option<PaginatedRequestParams>,
        context: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        Ok(ListToolsResult::with_all_items(self.0.listing(&context).await.definitions()))
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let Ok(tool) = request.name.parse() else {
            let answer = self.0.hook(&request).await.ok_or_else(|| unknown_tool(&request.name))?;
            // Even an empty text would be shown to the model.
            let content = (!answer.is_empty()).then(|| ContentBlock::text(answer));
            return Ok(CallToolResult::success(content.into_iter().collect()).into());
        };
        let call = ToolCall { tool, arguments: request.arguments.unwrap_or_default() };
        match self.0.call(call, context).await {
            Ok(text) => Ok(CallToolResult::success(vec![ContentBlock::text(text)]).into()),
            Err(Failure::Fault(_)) => Err(ErrorData::internal_error("Internal error", None)),
            Err(failure) => Ok(CallToolResult::error(vec![ContentBlock::text(failure.to_string())]).into()),
        }
    }

    async fn on_cancelled(&self, notice: CancelledNotificationParam, _context: NotificationContext<RoleServer>) {
        if let Some(request) = notice.request_id {
            self.0.cancelled(request).await;
        }
    }
}

fn unknown_tool(name: &str) -> ErrorData {
    let name: String = name.chars().take(60).collect();
    let known: Vec<&str> = DEFINITIONS.iter().map(|tool| &*tool.name).collect();
    ErrorData::invalid_params(format!("There is no tool {name:?}. Use one of: {}.", known.join(", ")), None)
}
