/* Lets Zig run under Wine 8, which fails at several system calls in the form that Zig makes them.

   wine.sh builds this as version.dll and has Wine load it into zig.exe alone. As it loads, it puts
   the functions below into the program's table of imports. */

#include <windows.h>
#include <winternl.h>

#define NOT_IMPLEMENTED ((NTSTATUS)0xC0000002)
#define FILE_LOCK_CONFLICT ((NTSTATUS)0xC0000054)
#define LOCK_NOT_GRANTED ((NTSTATUS)0xC0000055)

NTSTATUS NTAPI NtLockFile(HANDLE, HANDLE, void *, void *, IO_STATUS_BLOCK *, LARGE_INTEGER *,
                          LARGE_INTEGER *, ULONG *, BOOLEAN, BOOLEAN);
NTSTATUS NTAPI NtUnlockFile(HANDLE, IO_STATUS_BLOCK *, LARGE_INTEGER *, LARGE_INTEGER *, ULONG *);

/* Wine locks and unlocks a file only if it is given no key, and no place for the outcome. */
static NTSTATUS NTAPI lock_file(HANDLE file, HANDLE event, void *routine, void *context,
                                IO_STATUS_BLOCK *outcome, LARGE_INTEGER *start,
                                LARGE_INTEGER *length, ULONG *key, BOOLEAN no_wait,
                                BOOLEAN exclusive)
{
    outcome->Status =
        NtLockFile(file, event, routine, context, NULL, start, length, NULL, no_wait, exclusive);
    /* Windows has another code than Wine for a lock that someone else holds. */
    if (outcome->Status == FILE_LOCK_CONFLICT)
        outcome->Status = LOCK_NOT_GRANTED;
    return outcome->Status;
}

static NTSTATUS NTAPI unlock_file(HANDLE file, IO_STATUS_BLOCK *outcome, LARGE_INTEGER *start,
                                  LARGE_INTEGER *length, ULONG *key)
{
    outcome->Status = NtUnlockFile(file, NULL, start, length, NULL);
    return outcome->Status;
}

/* Wine lacks the newer ways to rename and delete. Zig takes the older ones if it is refused as an
   old file system would refuse it. */
static NTSTATUS NTAPI set_information(HANDLE file, IO_STATUS_BLOCK *outcome, void *information,
                                      ULONG length, FILE_INFORMATION_CLASS kind)
{
    NTSTATUS status = NtSetInformationFile(file, outcome, information, length, kind);
    if (status == NOT_IMPLEMENTED)
        return STATUS_INVALID_PARAMETER;
    return status;
}

/* Wine would find no file whose name is given from an open folder, but it can open one. */
static NTSTATUS NTAPI query_attributes(OBJECT_ATTRIBUTES *name, FILE_BASIC_INFORMATION *attributes)
{
    HANDLE file;
    IO_STATUS_BLOCK outcome;
    ULONG shared = FILE_SHARE_READ | FILE_SHARE_WRITE | FILE_SHARE_DELETE;
    NTSTATUS status = NtOpenFile(&file, FILE_READ_ATTRIBUTES, name, &outcome, shared, 0);
    if (!NT_SUCCESS(status))
        return status;
    status = NtQueryInformationFile(file, &outcome, attributes, sizeof *attributes,
                                    FileBasicInformation);
    NtClose(file);
    return status;
}

/* Zig starts hundreds of processes, and on a busy machine Wine may fail to start one. */
static BOOL WINAPI start_process(LPCWSTR program, LPWSTR command, SECURITY_ATTRIBUTES *of_process,
                                 SECURITY_ATTRIBUTES *of_thread, BOOL inherits, DWORD flags,
                                 void *environment, LPCWSTR folder, STARTUPINFOW *startup,
                                 PROCESS_INFORMATION *started)
{
    for (int attempt = 0; attempt < 3; attempt++) {
        if (CreateProcessW(program, command, of_process, of_thread, inherits, flags, environment,
                           folder, startup, started))
            return TRUE;
    }
    return FALSE;
}

static void replace_import(const char *library, const char *name, void *replacement)
{
    void *original = GetProcAddress(GetModuleHandleA(library), name);
    char *program = (char *)GetModuleHandleA(NULL);
    IMAGE_NT_HEADERS *headers = (void *)(program + ((IMAGE_DOS_HEADER *)program)->e_lfanew);
    IMAGE_DATA_DIRECTORY place = headers->OptionalHeader.DataDirectory[IMAGE_DIRECTORY_ENTRY_IAT];
    void **imports = (void **)(program + place.VirtualAddress);

    DWORD protection;
    VirtualProtect(imports, place.Size, PAGE_READWRITE, &protection);
    for (size_t at = 0; at < place.Size / sizeof *imports; at++) {
        if (imports[at] == original)
            imports[at] = replacement;
    }
    VirtualProtect(imports, place.Size, protection, &protection);
}

BOOL WINAPI DllMain(HINSTANCE library, DWORD reason, void *reserved)
{
    if (reason == DLL_PROCESS_ATTACH) {
        replace_import("ntdll.dll", "NtLockFile", lock_file);
        replace_import("ntdll.dll", "NtUnlockFile", unlock_file);
        replace_import("ntdll.dll", "NtSetInformationFile", set_information);
        replace_import("ntdll.dll", "NtQueryAttributesFile", query_attributes);
        replace_import("kernel32.dll", "CreateProcessW", start_process);
    }
    return TRUE;
}
