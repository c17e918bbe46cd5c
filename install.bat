@echo off
rem Install or update napari-causaug on Windows, for this user alone. Double-click this file.
setlocal
set "PLACE=%LOCALAPPDATA%\napari-causaug-environment"
set "PATH=%PATH%;%USERPROFILE%\.local\bin"
pushd "%~dp0"

where uv >nul 2>nul || powershell -NoProfile -ExecutionPolicy Bypass -Command "irm https://astral.sh/uv/install.ps1 | iex"
uv venv --allow-existing --python 3.11 "%PLACE%" || goto failed
rem uv asks the driver which torch fits. That is installed afresh, since the card or its driver may have changed.
if not defined UV_TORCH_BACKEND set "UV_TORCH_BACKEND=auto"
uv pip install --python "%PLACE%" --compile-bytecode --constraint constraints.txt --reinstall-package torch --reinstall-package napari-causaug ".[pyside6]" || goto failed

powershell -NoProfile -Command "foreach ($folder in 'Desktop', 'Programs') { $link = (New-Object -ComObject WScript.Shell).CreateShortcut((Join-Path ([Environment]::GetFolderPath($folder)) 'CausAug.lnk')); $link.TargetPath = Join-Path $env:PLACE 'Scripts\causaug.exe'; $link.Arguments = 'view'; $link.WorkingDirectory = $env:USERPROFILE; $link.WindowStyle = 7; $link.Save() }" || goto failed
"%PLACE%\Scripts\causaug.exe" doctor
echo Done. Start CausAug from the desktop or the Start menu.
pause
exit /b 0

:failed
echo The installation failed; the lines above say why.
pause
exit /b 1
