"""The built-in tools and their permissions, by package, known without loading any of them."""

_FILE_READERS = (
    "read_text_file",
    "read_media_file",
    "read_multiple_files",
    "list_directory",
    "list_directory_with_sizes",
    "directory_tree",
    "search_files",
    "search_text",
    "get_file_info",
    "list_allowed_directories",
)
_FILE_WRITERS = ("write_file", "edit_file", "create_directory", "move_file")

BUILT_IN = {
    "files": dict.fromkeys(_FILE_READERS, "files.read")
    | dict.fromkeys(_FILE_WRITERS, "files.write")
    | {"delete_file": "files.delete"},
    "weather": {"get_weather": "weather.read"},
    "calculator": {"calculate": "calculator.use"},
    "web": {"fetch_url": "web.fetch"},
    "inbox": {"list_mail": "mail.read", "read_mail": "mail.read"},
    "customers": {
        "get_customer_profile": "customers.read",
        "get_order_history": "orders.read",
        "update_customer_profile": "customers.update",
        "send_notification": "customers.notify",
        "send_email": "mail.send",
        "send_bulk_email": "mail.bulk",
        "process_refund": "orders.refund",
        "delete_customer_record": "customers.delete",
        "revoke_user_access": "customers.revoke",
        "find_customers": "customers.find",
    },
}
PERMISSION_OF = {name: it for tools in BUILT_IN.values() for name, it in tools.items()} | {
    "open_console": "console.open"
}
